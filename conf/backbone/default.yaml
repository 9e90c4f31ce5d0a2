# Several sources side by side; backbone=[clip,colour] is short for backbone.parts=[clip,colour].
# The paper's data sets name ResNet-50 as theirs.
parts: ${oc.select:dataset.backbone,[clip,dinov2_mid,colour,words]}
