"""The processor, and machine code for it. It obeys Numba's settings, so that both compile for the same one."""

import ctypes
import sys
from functools import cache

import llvmlite.binding as llvm
from llvmlite import ir
from numba import config
from numba.core.codegen import get_host_cpu_features

CPU: str = config.CPU_NAME or llvm.get_host_cpu_name()
FEATURES: str = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_MASKS, HAS_FMA = ("+avx512f" in FEATURES.split(",")), ("+fma" in FEATURES.split(","))
LANES = 8 if HAS_MASKS else 4
CHECKS_BOUNDS = bool(config.BOUNDSCHECK)


def _new_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(CPU, FEATURES, opt=2, jit=True)


_machine = cache(_new_machine)


@cache
def c_function(name: str) -> str:
    """A symbol for the very function that Python's `math` calls. On Windows, several libraries have one of its name.

    LLVM does not know it by this name either, and so cannot turn pow(x, 2) into x * x, which rounds differently.
    """
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    llvm.add_symbol(symbol := f"twostack_{name}", ctypes.cast(library[name], ctypes.c_void_p).value)
    return symbol


class MachineCode:
    """A compiled module. Its addresses are good for as long as this lives."""

    def __init__(self, source: ir.Module) -> None:
        machine = _machine()
        source.triple, source.data_layout = machine.triple, str(machine.target_data)
        module = llvm.parse_assembly(str(source), llvm.create_context())  # a shared context would keep every constant
        passes = llvm.create_new_module_pass_manager()  # the code is as it should be, but for its variables and loops
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(machine.emit_object(module)))
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))
