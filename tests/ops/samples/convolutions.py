import numpy as np
from tensorflow.python.util import _pywrap_util_port

from tests.ops.arrays import array, dtypes, i32
from tests.ops.table import add

# TensorFlow's own CPU kernels lack channels-first layouts and the gradients of dilated filters.
ONEDNN = _pywrap_util_port.IsMklEnabled()


def convolution(op, shape, filter_shape, result, dtype=np.float32, version="", **attrs):
    """A row for `op` and for each of its gradients."""
    attrs = {"strides": [1] * len(shape), "padding": "VALID", "tolerance": 4, **attrs}
    x, filter, gradient = (array(s, dtype, -1, 1) for s in (shape, filter_shape, result))
    if x.size or not ONEDNN:  # oneDNN's result for an empty batch has the shape of the input.
        add(op, input=x, filter=filter, **attrs)
    attrs["out_backprop"] = gradient
    add(f"{op}BackpropInput{version}", input_sizes=i32(shape), filter=filter, **attrs)
    add(f"{op}BackpropFilter{version}", input=x, filter_sizes=i32(filter_shape), **attrs)


for op, depth in [("Conv2D", 3), ("DepthwiseConv2dNative", 6)]:
    for dtype in dtypes(f"{op}BackpropFilter"):
        convolution(op, (2, 4, 3, 2), (2, 1, 2, 3), (2, 3, 3, depth), dtype)
    shape, filter_shape = (1, 6, 5, 2), (3, 2, 2, 3)
    convolution(op, shape, filter_shape, (1, 3, 3, depth), strides=[1, 2, 2, 1], padding="SAME")
    pads = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 0, 1, 0, 0]}
    convolution(op, shape, (2, 2, 2, 3), (1, 3, 2, depth), strides=[1, 3, 3, 1], **pads)
    if ONEDNN or op == "Conv2D":  # The plain depthwise kernel leaves this gradient unwritten.
        convolution(op, (0, 3, 3, 2), (1, 2, 2, 3), (0, 3, 2, depth))
    if ONEDNN:
        convolution(op, (1, 2, 6, 5), filter_shape, (1, depth, 4, 4), data_format="NCHW")

convolution("DepthwiseConv2dNative", (1, 3, 3, 4), (2, 2, 4, 1), (1, 2, 2, 4))
convolution("DepthwiseConv2dNative", (1, 11, 10, 2), (10, 9, 2, 2), (1, 2, 2, 4))
if ONEDNN:
    convolution("Conv2D", (1, 6, 5, 2), (3, 2, 2, 3), (1, 2, 2, 3), dilations=[1, 2, 3, 1])

same = {"strides": [1, 1, 1, 1], "padding": "SAME"}
image = array((1, 5, 4, 4))
add("Conv2D", input=image, filter=array((2, 2, 2, 6)), tolerance=4, **same)
add("Conv2D", input=image, filter=array((2, 3, 4, 1)), dilations=[1, 3, 2, 1], **same)
add("Conv2D", input=image, filter=array((2, 2, 4, 1)), strides=[1, 2, 3, 1], padding="VALID")
add("Conv2D", input=array((1, 3, 3, 2), np.int32), filter=array((2, 2, 2, 1), np.int32), **same)
for value in (np.nan, np.inf):
    spiked = array((1, 5, 4, 4))
    spiked[0, 1, 2, 3] = value
    add("Conv2D", input=spiked, filter=array((2, 2, 4, 1)), **same)
    add("DepthwiseConv2dNative", input=spiked, filter=array((2, 2, 4, 1)), **same)
if ONEDNN:
    dilated = {"filter": array((2, 2, 4, 1)), "dilations": [1, 2, 2, 1], **same}
    add("DepthwiseConv2dNative", input=image, tier="host", **dilated)
for dtype, tier in [(np.float64, None), (np.int32, "host")]:
    filter, gradient = array((2, 2, 3, 4), dtype), array((1, 5, 4, 4), dtype)
    sizes = i32([5, 4])
    add(
        "Conv2DBackpropInput",
        input_sizes=sizes,
        filter=filter,
        out_backprop=gradient,
        tier=tier,
        **same,
    )

for dtype in dtypes("Conv3D"):
    convolution("Conv3D", (1, 3, 4, 3, 2), (2, 2, 1, 2, 3), (1, 2, 3, 3, 3), dtype, "V2")
strided = {"strides": [1, 2, 1, 3, 1], "padding": "SAME"}
convolution("Conv3D", (2, 4, 2, 4, 1), (3, 2, 2, 1, 2), (2, 2, 2, 2, 2), version="V2", **strided)
gapped = {"input": array((1, 2, 6, 2, 1)), "strides": [1, 1, 3, 1, 1], "padding": "SAME"}
add("Conv3D", filter=array((1, 1, 1, 1, 1)), tier="host", **gapped)
sizes, gradient = i32([1] * 5), array((1, 2, 2, 2, 1))
add("Conv3DBackpropFilterV2", filter_sizes=sizes, out_backprop=gradient, tier="host", **gapped)
if ONEDNN:
    volumes = {"data_format": "NCDHW", "dilations": [1, 1, 2, 1, 1], "version": "V2"}
    convolution("Conv3D", (1, 2, 4, 3, 3), (2, 2, 1, 2, 3), (1, 3, 2, 2, 3), **volumes)

for dtype in dtypes("Conv"):
    x, filter = array((2, 4, 3, 2), dtype), array((2, 2, 2, 3), dtype)
    add("Conv", input=x, filter=filter, tolerance=4, **same)
add("Conv", input=array((2, 1, 4, 3, 2)), filter=array((2, 2, 2, 3)), batch_dims=2, **same)
add("Conv", input=array((2, 4, 2, 4, 1)), filter=array((3, 2, 2, 1, 2)), **strided)
add("Conv", input=image, filter=array((2, 2, 4, 3)), strides=[1, 2, 1, 1], tolerance=4, **pads)
