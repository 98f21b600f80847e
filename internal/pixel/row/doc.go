// Package row holds the inner loops of the CPU's image ops, each over one row of samples.
//
// The plain Go loop of each function is its definition. Where the processor has AVX2, assembly does as
// much of the row as it can, with the same result, and the loop does the rest. The length of the first
// argument is the length of the work; a source that is too short panics.
package row
