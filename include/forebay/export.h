#pragma once

/** Marks the names that libforebay exports; everything else in it is hidden. */
#define FOREBAY_API __attribute__((visibility("default")))
