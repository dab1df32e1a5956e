/* Names a call tree's functions for a reader, who must be able to tell namesakes apart. */
#pragma once

#include "export/call_tree.h"

/*
 * Returns printable text for each of the tree's infos, as an stb_ds array. It is the name, and
 * after it, if another function has the same, the end of the file's or the module's path: "init
 * (net.c)".
 */
char **usp_function_titles(const struct usp_call_tree *tree);
void usp_function_titles_free(char **titles);
