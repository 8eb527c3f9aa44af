"""The built-in data sets, as `module:Class` within this package."""

CLASSES = {
    # Your own files
    "folder": "folder:Folder",
    "imglist": "imglist:ImageList",
    "arrays": "arrays:ImageArrays",
    "features": "arrays:Features",
    # Published data sets
    "digits": "digits:Digits",
    "mnist": "mnist:MNIST",
    "fashion-mnist": "mnist:FashionMNIST",
    "kmnist": "mnist:KMNIST",
    # Bags
    "bags": "bags:Bags",
    "slides": "slides:Slides",
    "distorted": "distorted:Distorted",
}
