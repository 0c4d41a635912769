// One source of an Application.

import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { listAt, stringAt } from '../../../objects/data/values.ts';
import { isKustomization } from '../../../sources/index.ts';
import { fromRoot } from '../checkouts.ts';
import type { ImportContext } from '../context.ts';
import { urlIn, type Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { sourcesAt } from '../files.ts';
import { convertHelm } from './helm.ts';
import { convertKustomize } from './kustomize.ts';
import { credentialsFor } from './secrets.ts';

export async function convertSource(
  draft: Draft,
  source: Field,
  sources: readonly Field[],
  context: ImportContext,
): Promise<void> {
  const url = urlIn(source.at('repoURL'));
  if (!url) return draft.omit(`it has no ${source.path}.repoURL`);
  const [chart, revision] = [source.at('chart').text(), source.at('targetRevision').text()];
  const path = fromRoot(source.at('path').text() ?? '') || undefined;
  const secretRef = credentialsFor(url, draft, context.objects);
  const isOci = url.startsWith('oci://');
  if (chart) {
    // Argo CD writes a registry of charts with no scheme, and lets a chart's name hold some of the path.
    const address = `${url.includes('://') ? '' : 'oci://'}${url.replace(/\/+$/, '')}/${chart}`;
    draft.spec.source = { chart: chartAt(address, revision), secretRef };
  } else if (isOci && !path && source.at('helm').isSet)
    draft.spec.source = { chart: chartAt(url, revision), secretRef };
  else if (isOci) draft.spec.source = { oci: { url, ref: revision }, path, secretRef };
  else draft.spec.source = { git: { url, ref: gitRef(source.at('targetRevision')) }, path, secretRef };

  const folder = draft.spec.source.git && context.checkouts.locateSource(url, path);
  if (folder && !existsSync(folder)) source.at('path').remark('is not in the checkout', 'manual');
  for (const name of ['.argocd-source.yaml', `.argocd-source-${draft.original.metadata.name}.yaml`])
    if (folder && existsSync(join(folder, name)))
      source.remark(`has settings in ${name}, which are not read`, 'suspend');

  const type = typeOf(draft, source, folder);
  if (type === 'Plugin') source.at('plugin').drop('an App runs no plugin', 'suspend');
  if (type === 'Kustomize') convertKustomize(draft, source.at('kustomize'));
  if (type === 'Helm') await convertHelm(draft, source, sources, context.checkouts);
  if (type === 'Directory' || !type) checkDepth(source.at('directory.recurse'), folder);
}

function chartAt(address: string, version: string | undefined) {
  const slash = address.lastIndexOf('/');
  return { repository: address.slice(0, slash), name: address.slice(slash + 1), version };
}

function gitRef(field: Field): string | undefined {
  const ref = field.text();
  if (/^[\da-f]{7,39}$/.test(ref ?? '')) field.remark('must be given in full if it is a commit');
  if (/^v?\d+(\.\d+)?\.x$/i.test(ref ?? '')) field.remark('is taken for a branch or a tag: write a range with a star');
  return ref === 'HEAD' ? undefined : ref;
}

/** Argo CD goes by the settings, and else by the files, which only a checkout or the Application's status shows. */
function typeOf({ original, spec }: Draft, source: Field, folder: string | undefined): string | undefined {
  if (spec.source?.chart) return 'Helm';
  const named = ['Plugin', 'Helm', 'Kustomize', 'Directory'].find((type) => source.at(type.toLowerCase()).isSet);
  const index = source.location.at(-1);
  const seen =
    typeof index === 'number' ? listAt(original, 'status.sourceTypes')[index] : stringAt(original, 'status.sourceType');
  if (named ?? (seen || !folder)) return named ?? ((seen as string) || undefined);
  return existsSync(join(folder ?? '', 'Chart.yaml'))
    ? 'Helm'
    : isKustomization(folder ?? '')
      ? 'Kustomize'
      : 'Directory';
}

/** An App always reads the folders below its own. */
function checkDepth(recurse: Field, folder: string | undefined): void {
  if (recurse.flag()) return;
  const isFlat = folder && sourcesAt(folder, /\.(ya?ml|json)$/i).every((file) => dirname(file) === folder);
  const below = folder ? 'the manifests' : 'any manifests';
  if (!isFlat) recurse.remark(`is off, but an App also applies ${below} in the folders below a plain folder`, 'manual');
}
