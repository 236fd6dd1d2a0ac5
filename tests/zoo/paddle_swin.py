"""PaddleClas's Swin Transformer classifies images. Give `ast` for AST mode."""

import sys

import paddle
from paddleclas.ppcls.arch.backbone.legendary_models.swin_transformer import SwinTransformer

paddle.seed(0)
model = SwinTransformer(
    img_size=32, class_num=3, embed_dim=8, depths=[2], num_heads=[2], window_size=4
)
model.eval()
model = paddle.jit.to_static(model, full_graph="ast" in sys.argv)
for _ in range(2):
    scores = model(paddle.rand([2, 3, 32, 32]))
print(scores.shape)
