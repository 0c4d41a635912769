// Builds a Kustomization in a checkout as Flux would, to find the objects that it declares.

import { realpathSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { groupBy } from '../../../base/collections.ts';
import { TrueupError } from '../../../base/errors.ts';
import { stringifyJson } from '../../../objects/data/json.ts';
import { equal, listAt, mapAt, omit, type JsonObject } from '../../../objects/data/values.ts';
import { exclusionMarkOf } from '../../../objects/foreign-marks.ts';
import { kindKeyOf, refOf } from '../../../objects/identity.ts';
import { setOrigin } from '../../../objects/origin.ts';
import type { KubeObject, ObjectRef } from '../../../objects/types.ts';
import { override, selectsObject } from '../../../placement/index.ts';
import {
  confinedTo,
  isKustomization,
  loadComponent,
  loadPaths,
  withPrivateFolder,
  type SourceAccess,
  type SourceContext,
} from '../../../sources/index.ts';
import type { ImportContext } from '../context.ts';
import type { Draft } from '../draft.ts';
import { objectsAt, sourcesAt } from '../files.ts';
import { inNamespace, namespaceOf, type PeerObjects } from '../input.ts';
import { isFluxKind } from './kinds.ts';

const VARIABLE = /\$\{#?(\w+)/g;

/** What Flux would apply, before it decrypts and substitutes. */
export async function build(draft: Draft, folder: string, context: ImportContext): Promise<KubeObject[]> {
  const spec = mapAt(draft.original, 'spec');
  const resources = sourcesAt(folder).map((path) => realpathSync.native(path));
  if (resources.length === 0) return [];
  const objects = await withPrivateFolder(async (temporary) => {
    const from = (path: string): string => relative(realpathSync.native(temporary), path);
    const { patches, images, namePrefix, nameSuffix, targetNamespace: namespace } = spec;
    const components = listAt(spec, 'components').map((path) => from(join(folder, String(path))));
    const kustomization = {
      resources: resources.map(from),
      components,
      patches,
      images,
      namePrefix,
      nameSuffix,
      namespace,
    };
    await writeFile(join(temporary, 'kustomization.yaml'), stringifyJson(kustomization));
    const confined = accessFor(draft, context);
    const access = { ...confined, read: (path: string) => (path === temporary ? undefined : confined.read(path)) };
    return (await objectsAt(temporary, { ...context, access })) as KubeObject[];
  });
  for (const object of objects) setOrigin(object, { file: relative('.', folder) || '.', lineOf: () => undefined });
  return objects;
}

/** As on the server, nothing outside the repository is read or fetched. */
function accessFor({ spec }: Draft, { checkouts }: ImportContext): SourceAccess {
  return confinedTo(checkouts.locateSource(spec.source?.git?.url) as string, false);
}

function sourceContext({ env, signal }: ImportContext): SourceContext {
  const unknown = {
    name: 'app',
    namespace: 'default',
    environment: '',
    root: '.',
    capabilities: async () => undefined,
  };
  return { ...unknown, params: {}, env, signal };
}

/** The objects that the App would apply differently from Flux, or that only one of the two would. */
export async function differences(
  draft: Draft,
  folder: string,
  built: readonly KubeObject[],
  context: ImportContext,
): Promise<ObjectRef[]> {
  const namespace = draft.spec.namespace ?? namespaceOf(draft.original);
  const access = accessFor(draft, context);
  const load = () => loadPaths([folder], { ...sourceContext(context), kustomize: draft.spec.kustomize, access });
  const loaded = (await load().catch((error: unknown) => {
    if (!isKustomization(folder)) throw error;
    // Flux always allows this, and an App only when it is told to.
    draft.spec.kustomize = { filesAbove: true };
    return load();
  })) as KubeObject[];
  const overridden = (original: KubeObject): KubeObject =>
    draft.overrides.reduce((object, rule) => {
      const result = selectsObject(rule, object, namespace) ? override(object, rule) : object;
      if (typeof result !== 'string') return result;
      throw new TrueupError({ code: 'InvalidProject', object: refOf(object), message: `an override ${result}` });
    }, original);
  const applied = (objects: readonly KubeObject[]): KubeObject[] =>
    objects.filter((object) => !exclusionMarkOf(object.metadata)).map((object) => inNamespace(object, namespace));
  const isPlain = (object: KubeObject): boolean => !isFluxKind(refOf(object));
  const both = [...applied(built.filter(isPlain)), ...applied(loaded.filter(isPlain).map(overridden))];
  const pairs = groupBy(both, (object) => `${kindKeyOf(object)} ${namespaceOf(object)} ${object.metadata.name}`);
  return [...pairs.values()].flatMap(([one, other]) => (one && !equal(one, other) ? refOf(one) : []));
}

/** Fills in the variables that are known here. Those that may come from a Secret stay as `${name}`. */
export async function substituted(
  draft: Draft,
  objects: KubeObject[],
  known: PeerObjects,
  context: ImportContext,
): Promise<KubeObject[]> {
  const { substitute, params = {}, paramsFrom = [] } = draft.spec;
  if (!substitute) return objects;
  const names = [...stringifyJson(objects).matchAll(VARIABLE)].map(([, name = '']) => name);
  let variables: JsonObject = {};
  for (const { kind, name } of paramsFrom) {
    const holder = known.find(kind, namespaceOf(draft.original), name);
    if (holder && kind === 'ConfigMap' && !holder.sops) Object.assign(variables, holder.data);
    else {
      const held = holder
        ? Object.keys({ ...mapAt(holder, 'data'), ...mapAt(holder, 'stringData') })
        : names.filter((one) => !(one in variables));
      variables = { ...omit(variables, held), ...Object.fromEntries(held.map((one) => [one, `\${${one}}`])) };
    }
  }
  const layers = [variables, params].map((one) => ({ name: '', params: one }));
  return (await loadComponent({ layers, substitute }, sourceContext(context), async () => objects))
    .objects as KubeObject[];
}
