"""The built-in data sets, as `module:Class` within this package."""

CLASSES = {
    # Your own files
    "folder": "folder:Folder",
    "imglist": "imglist:ImageList",
    "arrays": "arrays:ImageArrays",
    "features": "arrays:Features",
    "table": "table:Table",
    # Published data sets
    "digits": "digits:Digits",
    "mnist": "mnist:MNIST",
    "fashion-mnist": "mnist:FashionMNIST",
    "kmnist": "mnist:KMNIST",
    "cifar10": "cifar:CIFAR10",
    "cifar100": "cifar:CIFAR100",
    "svhn": "svhn:SVHN",
    "dtd": "dtd:DTD",
    "places365": "places365:Places365",
    "pcam": "pcam:PCAM",
    "imagenet": "imagenet:ImageNet",
    "tiny-imagenet": "tiny_imagenet:TinyImageNet",
    "inaturalist": "mos:INaturalist",
    "sun": "mos:SUN",
    "places": "mos:Places",
    "species": "species:Species",
    "ninco": "ninco:NINCO",
    "openood": "openood:OpenOODList",
    # Bags
    "bags": "bags:Bags",
    "slides": "slides:Slides",
    # Made up
    "distorted": "distorted:Distorted",
    "noise": "noise:Noise",
}
