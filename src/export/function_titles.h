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

/* An entry of an stb_ds string map, which starts as NULL: the end of a path, and who has it. */
struct usp_path_use {
    const char *key;
    const char *value; /* NULL if several paths end so */
};

/* The path must outlive the map. */
void usp_note_path(struct usp_path_use **paths, const char *path);
/* Returns the shortest end of a noted path that no other has. */
const char *usp_short_path(struct usp_path_use *paths, const char *path);
