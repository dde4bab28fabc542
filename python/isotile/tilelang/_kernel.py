"""A compiled TileLang function."""

from collections.abc import Sequence
from typing import Any

from tilelang.engine.param import KernelParam
from tilelang.profiler import Profiler
from tilelang.utils import TensorSupplyType

from .. import _checks
from .._errors import InvalidArgumentError
from ..triton import _kernel, _settings
from ..triton._arguments import parameters_of_types
from ..triton._launcher import Launcher
from ._arguments import Binder
from ._export import Launch, export
from ._tir import tir


class Stage:
    """One T.Kernel, compiled with one choice of settings."""

    def __init__(self, launch: Launch, settings: _settings.Settings) -> None:
        if settings.is_for_chip and not settings.slots:
            settings = settings._replace(slots=launch.slots)
        name, text = f"{launch.name}.tile", launch.text.encode()
        self.name, self.asm = launch.name, {"source": launch.text}
        if settings.last_pass:
            self.asm["tile"] = _kernel.translate(name, text, settings)
        if settings.target != "interpreter":
            source = _kernel.translate(name, text, settings._replace(last_pass=""))
            self.asm["pipe" if settings.is_for_chip else "c"] = source
            if settings.is_for_chip:
                name, text = f"{launch.name}.pipe", source.encode()
        self._kernel = kernel = _kernel.Kernel(name, text, settings)
        parameters = parameters_of_types(self.name, kernel.parameter_names, kernel.parameter_types)
        everything = list(range(len(parameters)))
        self._launcher = Launcher(self.name, parameters, settings, launch.has_print, [everything])

    def launch(self, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        x, y, z = grid
        self._launcher(x, y, z, None, self._kernel, None, None, None, None, *arguments)


class Kernel:
    """Call it with the function's arguments, less those of `out_idx`, which it makes and returns.

    Each call takes the target and the other settings of its moment, and compiles for them if they
    are new. A construct that is not supported is refused at once.
    """

    # What @tilelang.autotune chose, and its milliseconds if they were measured.
    config: dict[str, Any] | None = None
    latency: float | None = None

    def __init__(self, function: Any, out_idx: int | Sequence[int] | None = None) -> None:
        self._exported = exported = export(function)
        self.prim_func, self.name = function, exported.name
        if out_idx is None:
            out_idx = [int(i) for i in function.attrs.get("tilelang_out_idx", ())]
        n = len(exported.parameters)
        given = out_idx if isinstance(out_idx, Sequence) else [out_idx]
        self.out_idx = [_checks.integer(f"{self.name}: out_idx", i, -n, n - 1) % n for i in given]
        for i in self.out_idx:
            if not isinstance(exported.parameters[i], tir.Buffer):
                raise InvalidArgumentError(
                    f"{self.name}: out_idx names {exported.parameters[i].name}, which is no tensor"
                )
        self._binder = Binder(exported, self.out_idx)
        self._stages: dict[int, list[Stage]] = {}

    def __repr__(self) -> str:
        return f"<isotile.tilelang.Kernel {self.name!r}>"

    def __call__(self, *args: Any) -> Any:
        arguments, grids = self._binder.bind(args)
        for stage, grid in zip(self.stages, grids, strict=True):
            stage.launch(grid, arguments)
        results = [arguments[i] for i in self.out_idx]
        return results[0] if len(results) == 1 else results or None

    @property
    def stages(self) -> list[Stage]:
        """One for each T.Kernel, under the present settings."""
        if (choice := _settings.current_device()) not in self._stages:
            settings = _settings.current()
            self._stages[choice] = [Stage(launch, settings) for launch in self._exported.launches]
        return self._stages[choice]

    @property
    def asm(self) -> dict[str, str]:
        """The exported IR as "source", and what the present settings make of it."""
        if len(self.stages) > 1:
            raise InvalidArgumentError(
                f"{self.name} has {len(self.stages)} kernels; use stages[0].asm and so on"
            )
        return self.stages[0].asm

    def get_kernel_source(self, kernel_only: bool = True) -> str:
        """The C, the pipe programs, or for the interpreter the IR."""
        return "\n".join(list(stage.asm.values())[-1] for stage in self.stages)

    @property
    def params(self) -> list[Any]:
        return [
            KernelParam.from_buffer(p) if isinstance(p, tir.Buffer) else KernelParam.from_var(p)
            for p in self._exported.parameters
        ]

    def get_profiler(self, tensor_supply_type: Any = TensorSupplyType.Auto) -> Any:
        """TileLang's own, for its assert_allclose."""
        return Profiler(self.params, self.out_idx, tensor_supply_type).with_default_adapter(self)
