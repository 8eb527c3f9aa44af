"""The built-in postprocessors, as `module:Class` within this package."""

CLASSES = {
    # Logits
    "msp": "logits:MSP",
    "mls": "logits:MLS",
    "ebo": "logits:EBO",
    "joint-energy": "logits:JointEnergy",
    "entropy": "logits:Entropy",
    "gen": "logits:GEN",
    "mcm": "logits:MCM",
    "temp-scaling": "calibration:TempScaling",
    "klm": "klm:KLM",
    "openmax": "openmax:OpenMax",
    # Activation shaping
    "react": "clipping:ReAct",
    "vra": "clipping:VRA",
    "dice": "dice:DICE",
    "ash": "scaling:ASH",
    "scale": "scaling:SCALE",
    "lts": "scaling:LTS",
    # Features and the head
    "gradnorm": "geometry:GradNorm",
    "fdbd": "geometry:FDBD",
    "nci": "geometry:NCI",
    "she": "she:SHE",
    "vim": "vim:ViM",
    "residual": "vim:Residual",
    "neco": "neco:NECO",
    "pnml": "pnml:PNML",
    "weiper": "weiper:WeiPer",
    "nac": "nac:NAC",
    # Densities
    "mds": "mahalanobis:MDS",
    "rmds": "mahalanobis:RMDS",
    "mds++": "mahalanobis:MDSPlusPlus",
    "rmds++": "mahalanobis:RMDSPlusPlus",
    "gmm": "gmm:GMM",
    # Banks
    "knn": "knn:KNN",
    "nnguide": "nnguide:NNGuide",
    "relation": "relation:Relation",
    # The network again
    "odin": "odin:ODIN",
    "iodin": "odin:IODIN",
    "adascale-a": "adascale:AdaScaleA",
    "adascale-l": "adascale:AdaScaleL",
    "rankfeat": "rankfeat:RankFeat",
    "gram": "gram:Gram",
    "mds-ensemble": "mds_ensemble:MDSEnsemble",
    "mc-dropout": "dropout:MCDropout",
    "ensemble": "ensembles:Ensemble",
    # Grouped and PEPR heads
    "mos": "grouped:MOS",
    "pepr": "grouped:PEPR",
    "epow": "grouped:EPOW",
    "c-pepr": "grouped:CombinedPEPR",
    # Inside bags
    "instances": "instances:Instances",
    "instance-knn": "instances:InstanceKNN",
}
