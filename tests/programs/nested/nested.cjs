// Starts a JVM on its own thread's stack.
const addon = { exports: {} };
process.dlopen(addon, "./nest.so");

function jsInner() {
  addon.exports();
}

function jsOuter() {
  jsInner();
}

jsOuter();
