// The entry of the thread in which a long-running process evaluates a module.

import { parentPort, workerData } from 'node:worker_threads';
import { problemsOf } from '../../base/errors.ts';
import { evaluateModule, type Evaluation, type EvaluationResult } from './module.ts';

const { file, argument } = workerData as Evaluation;
evaluateModule(file, async () => argument).then(
  (value) => parentPort?.postMessage({ value } satisfies EvaluationResult),
  (error: unknown) => parentPort?.postMessage({ problems: problemsOf(error) } satisfies EvaluationResult),
);
