# DINOv2-small on the whole photo, at four depths.
name: vit_small_patch14_dinov2.lvd142m
resize: 224
crop: 224
blocks: [2, 5, 8, 11]
pretrained: true
