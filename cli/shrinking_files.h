/* Files are mapped, and a build can overwrite one meanwhile. What is lost of it then reads as
 * zeros. */
#pragma once

#include <stdbool.h>

void survive_shrinking_files(void);
bool a_file_has_shrunk(void);
