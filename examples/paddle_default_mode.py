"""An ordinary Paddle program in the default mode, where only part of the model is compiled.

d2s run examples/paddle_default_mode.py
"""

import paddle


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.layers = paddle.nn.LayerList(paddle.nn.Linear(4, 4) for _ in range(4))

    def forward(self, x):
        for layer in self.layers:
            x = paddle.tanh(layer(x))
        if x.abs().max() > 0:
            x = x / 2
        return x


net = paddle.jit.to_static(Net())
for rows in (3, 5):
    print(net(paddle.ones([rows, 4])).shape)
