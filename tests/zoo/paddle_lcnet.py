"""PaddleClas's PP-LCNet is trained, then asked about one image. Give `ast` for AST mode."""

import sys
import warnings

import paddle
from paddleclas.ppcls.arch.backbone.legendary_models.pp_lcnet import PPLCNet

warnings.filterwarnings("ignore", "When training")  # Paddle gives it for each batch norm
paddle.seed(0)
model = PPLCNet(stages_pattern=["blocks6"], scale=0.25, class_num=3, class_expand=16)
model = paddle.jit.to_static(model, full_graph="ast" in sys.argv)
optimizer = paddle.optimizer.SGD(0.01, parameters=model.parameters())
for _ in range(2):
    model(paddle.rand([2, 3, 32, 32])).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad()
model.eval()
print(model(paddle.rand([1, 3, 32, 32])).shape)
