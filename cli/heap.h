#pragma once

/* For verbs that fill megabytes: page faults were a tenth of their time. */
void prefer_huge_heap_pages(void);
