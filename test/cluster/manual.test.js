// Types in every example of the manual, page by page, as a reader with three control planes.

import { beforeAll, describe, expect, test } from 'vitest';
import { blocksOf, ownReader, PAGES } from '../support/reader.js';
import { testApplyPages } from './manual/apply.js';
import { testProgramsPages } from './manual/programs.js';
import { testServicesPages } from './manual/services.js';
import { testMarker } from './marker.js';

const r = ownReader();

beforeAll(async () => {
  await r.must('trueup sandbox up hub --no-workloads && trueup sandbox up eu-1 us-1');

  // Most pages have their own names for clusters.
  for (const [name, real] of Object.entries({ prod: 'eu-1', old: 'eu-1', dev: 'us-1', new: 'us-1', vault: 'us-1' }))
    await r.must(`kubectl config set-context ${name} --cluster ${real} --user ${real}`);
  await r.must('kubectl config use-context prod');
  r.standIns.set('https://prod.example:6443', await r.must('kubectl config view --minify -o jsonpath={..server}'));
  r.standIns.set('trueup sandbox up && ', 'trueup sandbox up eu-1 && ');
}, 300_000);

describe('the pages about applying', () => testApplyPages(r));
describe('the pages about services', () => testServicesPages(r));
describe('the pages about programs', () => testProgramsPages(r));
describe('a marker in a Secret', () => testMarker(r));

describe('the manual, at last', () => {
  test('the sandbox', (context) => r.followPage(context, 'docs/reference/sandbox.md'));

  test('has no example that was not tried', () => {
    const all = PAGES.flatMap((page) =>
      ['sh', 'yaml', 'ts'].flatMap((language) =>
        blocksOf(page, language).map((_, index) => `${page} ${language} ${index}`),
      ),
    );
    // The benchmarks take an hour.
    expect(all.filter((block) => !r.tried.has(block))).toEqual(['docs/design/benchmarks.md sh 0']);
  });
});
