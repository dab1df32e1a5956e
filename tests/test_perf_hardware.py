"""perf.data as hardware writes it. The truth is a shadow stack of a single-stepped program."""

import itertools
import unittest

import perf_builder as perf
from perf_builder import EXACT_IP, USER
from stepped import every_instruction
from support import addresses, full_only, functions, need, report, run, write

KEEP_FP = "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"
I386 = "i686-linux-gnu-gcc"
KERNEL_CHAIN = [perf.CONTEXT_KERNEL, 0xFFFFFFFF81000100, 0xFFFFFFFF81000200]


def samples_of(data):
    return report(write("perf.data", data.file()), "--sysroot", "/", "--no-inline")


def outside_main(stepped):
    """The frames that the shadow stack lacks, since stepping starts in main."""
    first = stepped.states[0]
    data = stepped.perf_data().sample(first.stack, abi=stepped.abi, **first.registers)
    return addresses(samples_of(data)[0])[1:]


def builds():
    yield every_instruction()
    yield every_instruction(*KEEP_FP)
    yield every_instruction("-static")
    yield every_instruction("-fno-plt", "-fcf-protection")
    yield every_instruction("-fuse-ld=lld", compiler="clang")
    yield every_instruction("-static", compiler=I386)
    yield every_instruction(compiler=I386)


def skewed(stepped, skid=1):
    """Each state, with that of a later moment."""
    return list(zip(stepped.states, stepped.states[skid:], strict=False))


def recurs(state):
    return len({callee for _, callee in state.branches}) < len(state.branches)


class HardwareTest(unittest.TestCase):
    def compare(self, stepped, data, states):
        """Each stack must be a start of the true one. Returns the states of the short ones."""
        outer, short = outside_main(stepped), []
        plain = stepped.perf_data()
        for state in states:
            plain.sample(state.stack, abi=stepped.abi, **state.registers)
        for state, sample, model in zip(states, samples_of(data), samples_of(plain), strict=True):
            truth, found = [state.pc, *state.callers, *outer], addresses(sample)
            if state.in_longjmp:
                continue
            self.assertEqual(found, truth[: len(found)], functions(model))
            if sample["end"] == "root":
                self.assertEqual(found, truth, functions(model))
            elif model["end"] == "root" and functions(model)[0]:
                short.append(state)
        return short


@full_only
class PreciseEvents(HardwareTest):
    def precise(self, stepped, pc_of, skid=1, **options):
        data, pairs = stepped.perf_data(**options), skewed(stepped, skid)
        for event, later in pairs:
            registers = later.registers | {"ip": pc_of(event, later)}
            data.branches = [(event.pc, later.pc)] if event.returns else []
            data.sample(
                later.stack, mode=USER | EXACT_IP, abi=stepped.abi, address=event.pc, **registers
            )
        return self.compare(stepped, data, [event for event, _ in pairs])

    def test_with_the_events_address_only_some_returns_lose_their_callers(self):
        for number, stepped in enumerate(builds()):
            with self.subTest(number):
                short = self.precise(stepped, lambda event, _: event.pc)
                returns = [state for state in stepped.states if state.returns]
                self.assertLessEqual(len([state for state in short if not state.returns]), 4)
                self.assertLess(len(short), 0.55 * len(returns))

    def test_with_the_next_address_returns_keep_their_callers(self):
        for number, stepped in enumerate(builds()):
            with self.subTest(number):
                self.assertLessEqual(len(self.precise(stepped, lambda _, later: later.pc)), 4)

    def test_a_branch_record_says_where_a_return_went(self):
        options = {"fields": perf.BRANCHES, "branch_type": perf.BRANCH_ANY}
        short = self.precise(every_instruction(), lambda event, _: event.pc, **options)
        self.assertEqual([state for state in short if state.returns], [])

    def test_a_sample_that_is_not_exact_is_a_plain_one(self):
        stepped = every_instruction()
        data = stepped.perf_data()
        data.precise_ip = 2
        for state in stepped.states:
            data.sample(state.stack, **state.registers)
        self.assertEqual(self.compare(stepped, data, stepped.states), [])

    def test_a_kernel_sample_has_the_registers_with_which_the_kernel_was_entered(self):
        stepped = every_instruction()
        data, outer = stepped.perf_data(), outside_main(stepped)
        states = stepped.states[:400]
        for state in states:
            mode = perf.KERNEL | EXACT_IP
            data.sample(state.stack, chain=KERNEL_CHAIN, mode=mode, **state.registers)
        self.assertEqual(
            [addresses(sample) for sample in samples_of(data)],
            [[*KERNEL_CHAIN[1:], state.pc, *state.callers, *outer] for state in states],
        )

    def test_the_registers_of_an_interrupt_are_of_any_later_moment(self):
        """A function may have been called again by then, so only the functions can be compared."""
        stepped = every_instruction()
        plain = stepped.perf_data()
        for state in stepped.states:
            plain.sample(state.stack, **state.registers)
        truths = [functions(sample) for sample in samples_of(plain)]
        amd, intel = "AuthenticAMD,25,33,0", "GenuineIntel-6-55-4"
        for cpuid, skid in (amd, 1), (amd, 4), (amd, 15), (amd, 40), (intel, 15):
            data = stepped.perf_data(cpuid=cpuid)
            for event, later in skewed(stepped, skid):
                registers = later.registers | {"ip": event.pc}
                data.sample(later.stack, mode=USER | EXACT_IP, **registers)
            whole = [(i, s) for i, s in enumerate(samples_of(data)) if s["end"] == "root"]
            self.assertGreater(len(whole), 0.4 * len(truths))
            for index, sample in whole:
                found = functions(sample)
                passed = [truth[-len(found) :] for truth in truths[index : index + skid + 1]]
                # With Intel, the first samples have yet to show how late the registers are.
                if not stepped.states[index].in_longjmp and (cpuid == amd or index > 100):
                    self.assertIn(found, passed, (skid, index))

    def test_frame_pointer_chains(self):
        stepped = every_instruction(*KEEP_FP, "-static")
        own, entry = skewed(stepped)[:500], outside_main(stepped)[-1]
        for old_kernel in False, True:
            data = stepped.perf_data(mask=0)
            for event, later in own:
                chain = later.frame_pointer_chain()
                chain[0] = event.pc if old_kernel else chain[0]
                # libc keeps no frame pointers, so a chain can be whole only if it leaves it out.
                chain[len(later.callers) + 1 :] = [entry]
                chain.insert(0, perf.CONTEXT_USER)
                data.sample(chain=chain, mode=USER | EXACT_IP, address=event.pc)
            samples = samples_of(data)
            whole = [(e, s) for (e, _), s in zip(own, samples, strict=True) if s["end"] == "root"]
            self.assertGreater(len(whole), 100)
            for event, sample in whole:
                self.assertEqual(addresses(sample)[:-1], [event.pc, *event.callers])


def lbr_data(stepped, branch_type=perf.BRANCH_CALL_STACK, **options):
    return stepped.perf_data(mask=0, fields=perf.BRANCHES, branch_type=branch_type, **options)


@full_only
class BranchRecords(HardwareTest):
    def test_each_state_has_its_callers_whatever_else_an_entry_holds(self):
        extras = itertools.cycle((0, perf.BRANCH_HW_INDEX, perf.BRANCH_COUNTERS))
        for number, stepped in enumerate(builds()):
            with self.subTest(number):
                data = lbr_data(stepped, perf.BRANCH_CALL_STACK | next(extras))
                for state in stepped.states:
                    data.branches = state.branches
                    data.sample(chain=[perf.CONTEXT_USER, state.pc])
                short = 0
                for state, sample in zip(stepped.states, samples_of(data), strict=True):
                    truth, found = [state.pc, *state.callers], addresses(sample)
                    self.assertNotEqual(sample["end"], "root")
                    if not state.in_longjmp:
                        self.assertEqual(found, truth[: len(found)], functions(sample))
                    short += len(found) < len(truth)
                # On i386, lazy binding ends with a return, which pops its caller's entry.
                self.assertLess(short, len(stepped.states) / (50 if stepped.abi == 2 else 10))

    def rooted(self, recursive=False):
        """A deep state, its branches from the entry point on, and its whole stack."""
        stepped = every_instruction("-static")
        states = [state for state in stepped.states[:500] if recursive or not recurs(state)]
        state = max(states, key=lambda state: len(state.callers))
        outer = outside_main(stepped)
        main = stepped.states[0].pc
        # main is called through a register, and __libc_start_main with a prefix.
        calls = outer[0] - 2, outer[1] - 5, outer[2] - 6
        branches = [*state.branches, *zip(calls, (main, outer[0], outer[1]), strict=True)]
        return stepped, state, branches, [state.pc, *state.callers, *outer]

    def test_a_stack_is_whole_only_if_the_first_call_is_still_there(self):
        stepped, state, branches, truth = self.rooted()
        data = lbr_data(stepped)
        for data.branches in branches, branches[:-1], branches[:4]:
            data.sample(chain=[perf.CONTEXT_USER, state.pc])
        self.assertEqual(
            [(addresses(sample), sample["end"]) for sample in samples_of(data)],
            [(truth, "root"), (truth[:-1], "branch-records"), (truth[:5], "branch-records")],
        )

    def test_the_depth_of_a_recursion_is_never_proved(self):
        """A longjmp within it leaves more entries that are like the live ones."""
        stepped, state, branches, truth = self.rooted(recursive=True)
        index = next(i for i, branch in enumerate(branches) if branch == branches[i + 1])
        data = lbr_data(stepped)
        for data.branches in branches, [*branches[: index + 1], *branches[index:]]:
            data.sample(chain=[perf.CONTEXT_USER, state.pc])
        live, stale = samples_of(data)
        self.assertEqual(addresses(live), truth)
        self.assertEqual((live["end"], stale["end"]), ("branch-records", "branch-records"))

    def test_the_kernels_chain_is_on_top_and_calls_that_only_read_the_pc_are_left_out(self):
        stepped, state, branches, truth = self.rooted()
        data = lbr_data(stepped)
        reads_pc = branches[1][0], state.callers[1]
        data.branches = [KERNEL_CHAIN[1:], branches[0], reads_pc, *branches[1:]]
        data.sample(chain=[*KERNEL_CHAIN, perf.CONTEXT_USER, state.pc, 0xBAD], mode=perf.KERNEL)
        data.sample(chain=KERNEL_CHAIN, mode=perf.KERNEL)
        with_pc, without = samples_of(data)
        self.assertEqual((addresses(with_pc), with_pc["end"]), (KERNEL_CHAIN[1:] + truth, "root"))
        self.assertEqual(addresses(without), [*KERNEL_CHAIN[1:], branches[0][1], *truth[1:]])

    def test_precise_events(self):
        stepped = every_instruction()
        for has_later_pc in True, False:
            data, pairs = lbr_data(stepped), skewed(stepped)
            for event, later in pairs:
                data.branches = later.branches
                chain = [perf.CONTEXT_USER, later.pc if has_later_pc else event.pc]
                data.sample(chain=chain, mode=USER | EXACT_IP, address=event.pc)
            short = self.compare(stepped, data, [event for event, _ in pairs])
            self.assertTrue(short)

    def test_other_branches_are_never_callers(self):
        stepped, state, branches, _ = self.rooted()
        for branch_type in perf.BRANCH_ANY, perf.BRANCH_ANY_CALL:
            data = lbr_data(stepped, branch_type)
            data.branches = branches
            data.sample(chain=[perf.CONTEXT_USER, state.pc])
            self.assertEqual([addresses(sample) for sample in samples_of(data)], [[state.pc]])

    def test_perfs_text_has_the_same_functions(self):
        need("perf")
        stepped, state, branches, _ = self.rooted(recursive=True)
        data = lbr_data(stepped)
        data.branches = branches
        data.sample(chain=[perf.CONTEXT_USER, state.pc])
        expected = functions(samples_of(data)[0])[:-3]
        path = write("perf.data", data.file())
        for fields in (), ("-F", "+brstack"), ("-F", "+brstacksym"):
            text = run("perf", "script", "-i", path, *fields).stdout
            (sample,) = report("-", input=text)
            self.assertEqual(functions(sample)[:-3], expected, text)
