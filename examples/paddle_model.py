"""An ordinary Paddle program: nothing in it knows about d2s-logging.

d2s run -v 2 --code-level all examples/paddle_model.py
"""

import paddle


def halve(x):
    return x / 2


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = paddle.nn.Linear(4, 4)

    def forward(self, x):
        for _ in range(2):
            x = self.linear(x)
        if paddle.mean(x) > 0:
            x = halve(x)
        return x


net = paddle.jit.to_static(Net(), full_graph=True)
for rows in (3, 5):
    print(net(paddle.ones([rows, 4])).shape)
