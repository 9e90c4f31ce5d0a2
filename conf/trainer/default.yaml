# Arguments of Lightning's Trainer. Add others with +, as in +trainer.gradient_clip_val=1.
max_steps: null   # by default the model's own
accelerator: ${accelerator}
devices: 1
num_nodes: 1
strategy: auto
precision: auto   # bf16-mixed where the hardware is fast at it, else 32-true
