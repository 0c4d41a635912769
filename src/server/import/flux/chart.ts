// Where a HelmRelease's chart comes from. Pure.

import { posix } from 'node:path';
import type { SourceSpec } from '../../api/types.ts';
import { fromRoot, pathBetween } from '../checkouts.ts';
import { urlIn, type Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import type { PeerObjects } from '../input.ts';
import { folderSource, followSource, secretIn, targetOf } from './sources.ts';

export function convertChart(draft: Draft, release: Field, objects: PeerObjects): void {
  const source = sourceOf(draft, release, objects);
  if (source) draft.spec.source = source;
}

function sourceOf(draft: Draft, release: Field, objects: PeerObjects): SourceSpec | undefined {
  const [reference, template] = [release.at('chartRef'), release.at('chart.spec')];
  if (!reference.isSet) {
    draft.spec.interval = template.at('interval').duration() ?? release.at('interval').duration();
    return fromHelmChart(draft, template, objects);
  }
  if (targetOf(reference).kind === 'ExternalArtifact') return folderSource(draft, reference, '', objects);
  const spec = followSource(draft, reference, objects);
  if (!spec) return undefined;
  return spec.object.kind === 'HelmChart' ? fromHelmChart(draft, spec, objects) : fromRegistry(draft, spec);
}

function fromRegistry(draft: Draft, spec: Field): SourceSpec {
  const url = urlIn(spec.at('url'))?.replace(/\/+$/, '') ?? '';
  const [semver, tag = 'latest'] = [spec.at('ref.semver').text(), spec.at('ref.tag').text()];
  if (spec.at('ref.digest').text()) spec.at('ref.digest').drop("an App's chart is named by its version", 'suspend');
  const why =
    "Flux adds its digest to the chart's version, and an App does not: Pods that are labelled with that restart once";
  spec.at('url').remark(`gives a chart: ${why}`);
  const chart = {
    repository: url.replace(/\/[^/]*$/, ''),
    name: posix.basename(url),
    version: semver ?? tag.replaceAll('_', '+'),
  };
  return { chart, secretRef: secretIn(draft, spec) };
}

/** `spec` is a HelmChart's, or its template in the HelmRelease. */
function fromHelmChart(draft: Draft, spec: Field, objects: PeerObjects): SourceSpec | undefined {
  const [chart = '', version, strategy] = ['chart', 'version', 'reconcileStrategy'].map((key) => spec.at(key).text());
  const [reference, files] = [spec.at('sourceRef'), spec.at('valuesFiles')];
  if (targetOf(reference).kind !== 'HelmRepository') {
    if (strategy !== 'Revision')
      spec
        .at('reconcileStrategy')
        .remark("waits for the chart's version to change, but an App follows every commit", 'manual');
    convertValuesFiles(draft, files, fromRoot(chart));
    return folderSource(draft, reference, chart, objects);
  }
  const repository = followSource(draft, reference, objects);
  if (files.texts().some((file) => fromRoot(file) !== 'values.yaml'))
    files.drop('an App cannot name a file inside a chart', 'suspend');
  if (!repository) return undefined;
  const address = `${urlIn(repository.at('url'))?.replace(/\/+$/, '')}/${chart}`;
  return {
    chart: {
      repository: address.replace(/\/[^/]*$/, ''),
      name: posix.basename(address),
      version: version === '*' ? undefined : version,
    },
    secretRef: secretIn(draft, repository),
  };
}

/** In Flux, these take the place of the chart's own values. */
function convertValuesFiles({ spec }: Draft, field: Field, folder: string): void {
  const files = field.texts().map((file) => pathBetween(folder, fromRoot(file)));
  const startsWithOwn = files[0] === 'values.yaml';
  spec.valuesFiles = files.slice(startsWithOwn ? 1 : 0);
  if (files.length > 0 && !startsWithOwn)
    field.remark("no longer replace the chart's values.yaml, but go on top of it", 'manual');
  if (spec.valuesFiles.length > 0 && spec.paramsFrom?.length) field.remark('now win over spec.valuesFrom', 'manual');
}
