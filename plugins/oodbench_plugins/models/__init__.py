"""The built-in models, as `module:Class` within this package."""

CLASSES = {
    # Pretrained
    "module": "module:Module",
    "timm": "timm_model:Timm",
    "torchvision": "torchvision_model:Torchvision",
    "transformers": "transformers_model:Transformers",
    "bit": "bit:BiT",
    "openood": "openood:OpenOOD",
    "ensemble": "ensemble:Ensemble",
    "linear-head": "linear_head:LinearHead",
    "cosine-head": "cosine_head:CosineHead",
    "identity": "identity:Identity",
    # Trained on id.train
    "small-cnn": "small_cnn:SmallCNN",
    "flat-head": "heads:FlatHead",
    "grouped-head": "heads:GroupedHead",
    "pepr-head": "pepr_head:PEPRHead",
    # For bags
    "attention-mil": "mil:AttentionMIL",
}

# For `model: module`
NETWORKS = {"densenet-bc": "networks:DenseNetBC", "exposure-convnet": "networks:ExposureConvNet"}
