"""PaddleClas's PP-LCNet is saved for any batch size, loaded, and asked about two images."""

import paddle
from paddleclas.ppcls.arch.backbone.legendary_models.pp_lcnet import PPLCNet

paddle.seed(0)
model = PPLCNet(stages_pattern=["blocks6"], scale=0.25, class_num=3, class_expand=16)
model.eval()
paddle.jit.save(model, "lcnet/model", [paddle.static.InputSpec([None, 3, 32, 32])])
images = paddle.rand([2, 3, 32, 32])
print(bool(paddle.allclose(paddle.jit.load("lcnet/model")(images), model(images), atol=1e-6)))
