// Helpers that know nothing of Kubernetes' API: problems, time, cancellation, retries, collections, files and programs.
// This folder imports no other. Whatever waits takes a clock and an abort signal from its caller.

export {};
