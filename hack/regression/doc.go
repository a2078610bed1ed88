// Package regression has no code. Its module pins the release of Karpenter whose regression suite
// test/upstream builds and runs, and keeps that release out of the program's own dependencies.
package regression
