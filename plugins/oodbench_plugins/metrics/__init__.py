"""The built-in metrics, as `module:Class` within this package."""

CLASSES = {
    "oscr": "detection:OSCR",
    "autc": "detection:AUTC",
    "detection_accuracy": "detection:DetectionAccuracy",
    "aurc": "misclassification:AURC",
    "augrc": "misclassification:AUGRC",
    "misclassification_auroc": "misclassification:MisclassificationAUROC",
    "misclassification_fpr95_out": "misclassification:MisclassificationFPR95",
    "ece": "calibration:ECE",
}
