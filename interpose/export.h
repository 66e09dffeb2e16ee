#pragma once

// Exports a static function under a name that vendor headers may declare or redefine otherwise.
#define EXPORT_AS(function, symbol)                                                                \
    extern __typeof__(function) exported_##function __asm__(symbol)                                \
        __attribute__((alias(#function), visibility("default")));

#define CALLER() __builtin_return_address(0)
