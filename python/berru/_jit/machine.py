"""From LLVM's textual IR to code in memory. The only use of llvmlite."""

import platform
from functools import cache, lru_cache
from itertools import count
from threading import Lock
from typing import Any

from .. import _core

ENTRY = "kernel"

_CACHED_KERNELS = 128
_lock = Lock()
_numbers = count()


class Code:
    """Machine code, which is unloaded when the last reference to this goes."""

    def __init__(self, text: str) -> None:
        import llvmlite.binding as llvm

        machine, linker = _backend()
        # A context never frees its constants, so each module has its own.
        with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            image = machine.emit_object(module)
        builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        self._library = builder.export_symbol(ENTRY).link(linker, f"berru{next(_numbers)}")
        self.address: int = self._library[ENTRY]
        self.size = len(image)


_cached_code = lru_cache(_CACHED_KERNELS)(Code)


def machine_code(text: str) -> Code:
    with _lock:
        return _cached_code(text)


@cache
def _backend() -> tuple[Any, Any]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    if platform.machine() in ("x86_64", "AMD64") and _core.instruction_set != "avx512":
        cpu, features = "x86-64", "+avx2,+fma" if _core.instruction_set == "avx2" else ""
    machine = target.create_target_machine(cpu, features, opt=1, jit=True)
    return machine, llvm.create_lljit_compiler()
