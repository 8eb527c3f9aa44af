"""The built-in postprocessors, as `module:Class` within this package."""

CLASSES = {
    # Logits
    "msp": "logits:MSP",
    "mls": "logits:MLS",
    "ebo": "logits:EBO",
    "klm": "klm:KLM",
    # Activation shaping
    "react": "clipping:ReAct",
    "vra": "clipping:VRA",
    "dice": "dice:DICE",
    # Training features
    "mds": "mahalanobis:MDS",
    "rmds": "mahalanobis:RMDS",
    "mds++": "mahalanobis:MDSPlusPlus",
    "rmds++": "mahalanobis:RMDSPlusPlus",
    "knn": "knn:KNN",
    # The network
    "odin": "odin:ODIN",
    "iodin": "odin:IODIN",
    # Grouped and PEPR heads
    "mos": "grouped:MOS",
    "pepr": "grouped:PEPR",
    "epow": "grouped:EPOW",
    "c-pepr": "grouped:CombinedPEPR",
    # Inside bags
    "instances": "instances:Instances",
    "instance-knn": "instances:InstanceKNN",
}
