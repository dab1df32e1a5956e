/* Makes malloc use transparent huge pages. */
#pragma once

/* For verbs that allocate megabytes: with small pages, faults take a tenth of their time. */
void prefer_huge_heap_pages(void);
