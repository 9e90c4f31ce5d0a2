# OpenAI's CLIP B/32. Any open_clip model goes by ARCHITECTURE/TAG or hf-hub:OWNER/MODEL.
kind: clip
name: ViT-B-32-quickgelu/openai
