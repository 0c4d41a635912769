// Flux's sources, as an App's. Pure.

import { posix } from 'node:path';
import { listAt, stringAt } from '../../../objects/data/values.ts';
import type { SourceSpec } from '../../api/types.ts';
import { fromRoot } from '../checkouts.ts';
import { urlIn, type Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { namespaceOf, type PeerObjects } from '../input.ts';
import { ARTIFACT_GENERATOR, SOURCE_GROUP } from './kinds.ts';

const SIGNED = { head: 'commit', tag: 'tag', tagandhead: 'both' } as const;

export function targetOf(reference: Field): { kind: string; namespace: string; name: string } {
  const [kind = '', name = '', namespace = namespaceOf(reference.object)] = ['kind', 'name', 'namespace'].map((key) =>
    reference.at(key).text(),
  );
  reference.at('apiVersion').skip();
  return { kind, namespace, name };
}

/** The `spec` of the source that a reference names. The App gets its interval, and is suspended with it. */
export function followSource(draft: Draft, reference: Field, objects: PeerObjects): Field | undefined {
  const { kind, namespace, name } = targetOf(reference);
  const source = objects.find(`${kind}.${SOURCE_GROUP}`, namespace, name);
  if (!reference.isSet) return draft.omit(`it has no ${reference.path}`);
  if (!source) return draft.omit(`its source, the ${kind} ${namespace}/${name}, was not found`);
  const spec = draft.read(source).at('spec');
  draft.spec.interval = spec.at('interval').duration() ?? draft.spec.interval;
  if (spec.at('suspend').flag()) draft.spec.suspend = true;
  return spec;
}

/** A folder of a repository or an archive. */
export function folderSource(
  draft: Draft,
  reference: Field,
  path: string,
  objects: PeerObjects,
): SourceSpec | undefined {
  if (targetOf(reference).kind === 'ExternalArtifact') return generatedSource(draft, reference, path, objects);
  const spec = followSource(draft, reference, objects);
  if (!spec) return undefined;
  const url = urlIn(spec.at('url')) ?? '';
  const common = { path: fromRoot(path) || undefined, secretRef: secretIn(draft, spec) };
  if (spec.object.kind === 'OCIRepository') return { oci: { url, ref: ociRef(spec.at('ref')) }, ...common };
  if (spec.object.kind !== 'GitRepository') return draft.omit(`an App cannot take files from a ${spec.object.kind}`);
  const keys = secretIn(draft, spec.at('verify'));
  const mode = (spec.at('verify.mode').text() ?? 'head').toLowerCase() as keyof typeof SIGNED;
  return {
    git: { url, ref: gitRef(spec.at('ref')), verify: keys && { secretRef: keys, signed: SIGNED[mode] } },
    ...common,
  };
}

export function secretIn(draft: Draft, holder: Field): { name: string } | undefined {
  return draft.refer(holder.object, holder.at('secretRef.name').text());
}

function gitRef(ref: Field): string {
  const [commit, name, semver, tag, branch] = ['commit', 'name', 'semver', 'tag', 'branch'].map((key) =>
    ref.at(key).text(),
  );
  return commit ?? name ?? asRange(semver) ?? (tag && `refs/tags/${tag}`) ?? branch ?? 'master';
}

function ociRef(ref: Field): string | undefined {
  const [digest, semver, tag] = ['digest', 'semver', 'tag'].map((key) => ref.at(key).text());
  return digest ?? asRange(semver) ?? tag;
}

/** Without an operator or a star, an App would take it for a name. */
function asRange(semver: string | undefined): string | undefined {
  const starred = semver?.replace(/(?<=^|\.)x(?=\.|$)/gi, '*');
  return starred && /^[\w.+-]+$/.test(starred) ? `=${starred}` : starred;
}

/** An ArtifactGenerator copies parts of sources into an artifact. The App reads the same folder from the source itself. */
function generatedSource(draft: Draft, reference: Field, path: string, objects: PeerObjects): SourceSpec | undefined {
  const { namespace, name } = targetOf(reference);
  const isNamed = (artifact: unknown): boolean => stringAt(artifact, 'name') === name;
  const generator = objects
    .ofKind(ARTIFACT_GENERATOR)
    .find((one) => namespaceOf(one) === namespace && listAt(one, 'spec.artifacts').some(isNamed));
  if (!generator) return draft.omit(`no ArtifactGenerator for the ExternalArtifact ${namespace}/${name} was found`);
  const spec = draft.read(generator).at('spec');
  const artifact = spec
    .at('artifacts')
    .items()
    .find(({ value }) => isNamed(value));
  const copies = artifact?.at('copy').items().map(copyOf) ?? [];

  const folder = fromRoot(path);
  const main = copies.findLast(
    ({ to }) => to !== undefined && !posix.relative(`/${to}`, `/${folder}`).startsWith('..'),
  );
  const origin = spec
    .at('sources')
    .items()
    .find((source) => source.at('alias').value === main?.alias);
  if (!main || !origin || targetOf(origin).kind === 'ExternalArtifact')
    return draft.omit(
      `its folder in the ExternalArtifact ${namespace}/${name} is not a copy of one folder of a source`,
    );
  // A kustomization finds its bases only if they lie as they do in the artifact.
  const placeOf = (inArtifact = ''): string => fromRoot(main.from, posix.relative(`/${main.to}`, `/${inArtifact}`));
  for (const { field, alias, from, to } of copies) {
    if (alias !== main.alias || to === undefined || from !== placeOf(to))
      field.drop('an App sees the files of one source, as they lie there', 'suspend');
    for (const key of ['exclude', 'strategy'].filter((one) =>
      field
        .at(one)
        .unread()
        .some(({ value }) => value !== 'Overwrite'),
    ))
      field.at(key).drop('an App sees the files of its source as they are', 'manual');
  }
  return folderSource(draft, origin, placeOf(folder), objects);
}

/** `to` is undefined unless a whole folder is copied. */
function copyOf(field: Field): { field: Field; alias: string | undefined; from: string; to: string | undefined } {
  const [, alias, from = '', contents] =
    /^@([^/]+)\/((?:[^*?[{]*\/)?)(\*\*)?$/.exec(field.at('from').text() ?? '') ?? [];
  const to = (field.at('to').text() ?? '').replace(/^@artifact/, '');
  // As with cp, a folder is copied into the target, and `**` stands for its contents.
  return { field, alias, from: fromRoot(from), to: alias && fromRoot(to, contents ? '' : posix.basename(from)) };
}
