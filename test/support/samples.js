// test/samples has one of each stored format. A whole run fails if it has a sample that no passing test took from here.

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const FOLDER = join(import.meta.dirname, '..', 'samples');

export function samplePath({ task }, name) {
  task.meta.samples = [...(task.meta.samples ?? []), name];
  return join(FOLDER, name);
}

export const sampleText = (context, name) => readFileSync(samplePath(context, name), 'utf8');
export const sampleJson = (context, name) => JSON.parse(sampleText(context, name));

/** Takes Vitest's test cases. A folder counts as opened with any file in it. */
export function unopenedSamples(tests) {
  const opened = tests.flatMap((test) => (test.result().state === 'passed' && test.meta().samples) || []);
  return readdirSync(FOLDER).filter((name) => !opened.some((path) => path.split('/')[0] === name));
}

/** For the Vitest configuration. It is a plugin because `--reporter` would replace a reporter. */
export const everySampleIsOpened = {
  name: 'every-sample-is-opened',
  configureVitest({ vitest }) {
    // Each project inherits the plugin.
    if (vitest.config.reporters.some(({ name }) => name === 'samples')) return;
    vitest.config.reporters.push({
      name: 'samples',
      async onTestRunEnd(modules, _errors, reason) {
        const isWhole =
          !vitest.config.testNamePattern &&
          vitest.config.project.length === 0 &&
          modules.length === (await vitest.globTestSpecifications()).length;
        if (!isWhole || reason !== 'passed') return;
        const unopened = unopenedSamples(modules.flatMap((module) => [...module.children.allTests()]));
        if (unopened.length === 0) return;
        console.error(`No test opens these samples through test/support/samples.js: ${unopened.join(', ')}`);
        process.exitCode = 1;
      },
    });
  },
};
