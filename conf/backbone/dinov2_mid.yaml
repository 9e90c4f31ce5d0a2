# The middle of DINOv2-small, which knows fabric and pattern. Its last third is not run.
name: vit_small_patch14_dinov2.lvd142m
resize: 224
crop: 224
blocks: [3, 7]
pretrained: true
