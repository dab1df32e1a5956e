"""A runtime's thread-local variables, under each model of access, C library and machine."""

import itertools
import unittest

from chains import started
from support import BUILD, build, full_only, need, run

SOURCE = "deployed/tls.c"
# A small block that is opened late may still go beside the thread pointer. A large one never does.
SMALL, LARGE = 24, 40000


@full_only
class ThreadLocals(unittest.TestCase):
    def check(self, compiler, dialects, runner=()):
        def assert_found(holder, *command):
            with started(*runner, *command) as process:
                bias, thread_pointer, address = process.stdout.readline().split()
                found = run(
                    BUILD / "tests/tools/find_tls", process.pid, holder, bias, thread_pointer
                )
                self.assertEqual(found.stdout.strip(), address)

        def made(*flags):
            return build(SOURCE, "-O1", *flags, compiler=compiler)

        models = [*(f"-mtls-dialect={each}" for each in dialects), "-ftls-model=initial-exec"]
        hiding = "-fvisibility=default", "-fvisibility=protected"
        for model, visibility, padding in itertools.product(models, hiding, (SMALL, LARGE)):
            with self.subTest(model=model, visibility=visibility, padding=padding):
                flags = "-DLIBRARY", f"-DPADDING={padding}", model, visibility
                library = made(*flags, "-shared", "-fPIC")
                assert_found(library, made("-Wl,--no-as-needed", library))
                if "initial-exec" not in model:
                    assert_found(library, made(), library)
        program = made(made("-DLIBRARY", f"-DPADDING={SMALL}", "-c", "-fPIE"), "-pie")
        assert_found(program, program)

    def test_glibc(self):
        self.check("gcc", ["gnu", "gnu2"])

    def test_musl(self):
        self.check("musl-gcc", ["gnu", "gnu2"])

    def test_aarch64(self):
        need("qemu-aarch64")
        runner = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
        self.check("aarch64-linux-gnu-gcc", ["trad", "desc"], runner)
