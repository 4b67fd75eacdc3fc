from .chapters import emergence as emergence
from .chapters import histograms as histograms
from .panels import curves as curves
from .panels import spectrum as spectrum
