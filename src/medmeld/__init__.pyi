from .core.dosing import Dosing as Dosing
from .core.errors import MedmeldError as MedmeldError
from .core.errors import RegistrationError as RegistrationError
from .core.image import Image as Image
from .fusion.catalogue import methods as methods
from .fusion.fuse import fuse as fuse
from .io.save import save as save
from .layers.loading import load as load
from .parcellation.parcellate import parcellate as parcellate
from .quality.auditing.audit import audit as audit
from .quality.evaluate import evaluate as evaluate
from .regions.reading import load_regions as load_regions
from .regions.region import Regions as Regions
from .regions.saving import save_regions as save_regions
from .registration.alignment import Alignment as Alignment
from .registration.register import register as register
from .registration.resample import resample as resample
from .report.figure.figure import figure as figure
from .space.transforms import Transform as Transform
from .study.compare import compare as compare
from .study.gathering import gather as gather
from .study.measure import measure as measure
from .study.study import Study as Study
from .tissue.segment import segment as segment
from .tissue.segment import segment_tissues as segment_tissues

__version__: str
