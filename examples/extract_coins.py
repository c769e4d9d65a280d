"""Make data/coins.csv: the edge points of the coins in scikit-image's photograph, in pixels, with y pointing down."""

from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import data, filters, measure, segmentation

photo = data.coins()
seeds = np.select([photo < 30, photo > 150], [1, 2])  # surely background, surely coin
is_coin = ndimage.binary_fill_holes(segmentation.watershed(filters.sobel(photo), seeds) == 2)
coins = [
    region
    for region in measure.regionprops(measure.label(ndimage.binary_opening(is_coin, iterations=3)))
    if region.area > 500
]
coins.sort(key=lambda region: (region.centroid[0] // 80, region.centroid[1]))  # in reading order

lines = ["coin,x,y"]
for number, region in enumerate(coins, 1):
    shape = np.zeros(photo.shape)
    shape[tuple(region.coords.T)] = 1
    outline = max(measure.find_contours(ndimage.gaussian_filter(shape, 0.7), 0.5), key=len)
    lines += [f"{number},{x:.2f},{y:.2f}" for y, x in outline[:-1:2]]
path = Path(__file__).parent / "data" / "coins.csv"
path.write_text("\n".join(lines) + "\n")
print(f"{len(lines) - 1} points on {len(coins)} coins in {path}")
