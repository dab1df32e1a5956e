/*
 * Runtimes and frameworks put addresses, hashes and serial numbers in the names of the code that
 * they generate. These functions cut those out, so that two runs can be compared.
 */
#pragma once

/* Edits a Java class's name in place, or any text that holds one, as a line of a perf map does. */
void usp_stabilise_java_name(char *name);
/* Edits the label of a Ruby frame in place. */
void usp_stabilise_ruby_name(char *label);
