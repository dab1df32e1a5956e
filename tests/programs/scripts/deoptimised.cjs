// usage: node --allow-natives-syntax deoptimised.cjs (Maglev | Turbofan)
// The optimised code of `outer` is thrown away while it waits for `leaf`.
// A line with the mark "@name" makes that call of a chain, as in chains.cjs.
const native = (call) => new Function("target", `%${call}(target)`);
const deoptimise = native("DeoptimizeFunction");

function leaf(isLast) {
  if (!isLast) return 0;
  deoptimise(outer);
  let total = 0;
  for (const start = process.cpuUsage(); process.cpuUsage(start).user < 200000; ) {
    for (let i = 0; i < 100000; i++) total++;
  }
  return total;
}

function other() {}

function inner(isLast) {
  other();
  leaf(isLast); // @inner
  other();
}

function outer(isLast) {
  other();
  inner(isLast); // @outer
  for (let i = 0; i < 3; i++) other();
}

[leaf, other].forEach(native("NeverOptimizeFunction"));
[inner, outer].forEach(native("PrepareFunctionForOptimization"));
outer(false);
outer(false);
native(process.argv[2] === "Maglev" ? "OptimizeMaglevOnNextCall" : "OptimizeFunctionOnNextCall")(
  outer,
);
outer(false);
outer(true);
