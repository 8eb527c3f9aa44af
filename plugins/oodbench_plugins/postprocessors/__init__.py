"""The built-in postprocessors, as `module:Class` within this package."""

CLASSES = {
    # Grouped and PEPR heads
    "mos": "grouped:MOS",
    "pepr": "grouped:PEPR",
    "epow": "grouped:EPOW",
    "c-pepr": "grouped:CombinedPEPR",
    # Inside bags
    "instances": "instances:Instances",
    "instance-knn": "instances:InstanceKNN",
}
