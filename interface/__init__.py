"""Find the simplest dynamic model that the evidence supports.

`discover` and `fit` give equations, and `identify` gives transfer functions. `reduce` and `simplify` shrink models.
`track` and `state_dependence` find parameters that change. `forecast` and `pip_control` put a model to use.
`compare`, `ensemble`, `sensitivity`, `profile` and `tipping` show how far it holds, and `report` writes that up.
"""

# Each name is imported when first used, so that `import dynsift` and `dynsift --help` are instant.
lazy from ._files import load, save
lazy from ._report import report
lazy from .case_studies import example
lazy from .core._bands import Bands
lazy from .core._messages import FitError, SimulationError
lazy from .core._ode import Model
lazy from .core._ranking import Ranking
lazy from .core._scores import skill
lazy from .core._simulator import Simulator
lazy from .core._splits import forward_folds, split
lazy from .core.reading import inspect_file, read
lazy from .discovery._discover import discover
lazy from .discovery._fit import fit
lazy from .library._processes import libraries
lazy from .library._space import Space
lazy from .library.foreign._sindy_features import SindyLibrary
lazy from .library.foreign._sindy_models import from_sindy
lazy from .reduction.dependence._result import StateDependence
lazy from .reduction.dependence._verb import state_dependence
lazy from .reduction.forecasting._result import Forecast
lazy from .reduction.forecasting._verbs import fill_gaps, forecast
lazy from .reduction.identifying._verb import identify
lazy from .reduction.pip._controller import Controller
lazy from .reduction.pip._design import pip_control
lazy from .reduction.reducing._plan import experiments
lazy from .reduction.reducing._verb import reduce
lazy from .reduction.simplifying._simplify import simplify
lazy from .reduction.transfer._function import TransferFunction
lazy from .reduction.transfer._matrix import TransferMatrix
lazy from .reduction.varying._model import VaryingModel
lazy from .reduction.varying._track import track
lazy from .validation._profile import profile
lazy from .validation._sensitivity import sensitivity
lazy from .validation._validity import validity
lazy from .validation.comparing._verb import compare
lazy from .validation.ensembles._drivers import MarkovChain
lazy from .validation.ensembles._result import Ensemble
lazy from .validation.ensembles._verb import ensemble
lazy from .validation.tipping._verbs import equilibria, tipping

__version__ = "0.7.0"

__all__ = [
    "Bands",
    "Controller",
    "Ensemble",
    "FitError",
    "Forecast",
    "MarkovChain",
    "Model",
    "Ranking",
    "SimulationError",
    "Simulator",
    "SindyLibrary",
    "Space",
    "StateDependence",
    "TransferFunction",
    "TransferMatrix",
    "VaryingModel",
    "compare",
    "discover",
    "ensemble",
    "equilibria",
    "example",
    "experiments",
    "fill_gaps",
    "fit",
    "forecast",
    "forward_folds",
    "from_sindy",
    "identify",
    "inspect_file",
    "libraries",
    "load",
    "pip_control",
    "profile",
    "read",
    "reduce",
    "report",
    "save",
    "sensitivity",
    "simplify",
    "skill",
    "split",
    "state_dependence",
    "tipping",
    "track",
    "validity",
]
