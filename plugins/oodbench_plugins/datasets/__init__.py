"""The built-in data sets, as `module:Class` within this package."""

CLASSES = {
    # Bags
    "bags": "bags:Bags",
    "slides": "slides:Slides",
    "distorted": "distorted:Distorted",
}
