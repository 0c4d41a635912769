// An ApplicationSet as an AppSet. Its template is converted as an Application, with a word in each parameter's place.

import { hash } from 'node:crypto';
import { getOrSet, sortedUnique } from '../../../base/collections.ts';
import { parseJson, stringifyJson } from '../../../objects/data/json.ts';
import { at, listAt, mapAt, omit, stringAt } from '../../../objects/data/values.ts';
import { objectKey } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { appSetSpecSchema } from '../../api/appset-schema.ts';
import { APP_SETS } from '../../api/types.ts';
import { Checkouts } from '../checkouts.ts';
import type { ImportContext } from '../context.ts';
import { Draft } from '../draft.ts';
import { namespaceOf, PeerObjects } from '../input.ts';
import { reportUnread } from '../unread.ts';
import { applicationDrafts } from './application.ts';
import { CLUSTER_SERVER, convertGenerator, type ConvertedGenerator } from './generators.ts';
import { APP_PROJECT } from './kinds.ts';
import { OMISSIONS } from './omissions.ts';
import { SECRET_TYPE } from './secrets.ts';

const CASCADE = 'resources-finalizer.argocd.argoproj.io';
/** In JSON: `{{a.b}}`, Go's `{{ .a.b }}` or `{{ index .a "b" }}`, and any other braces. */
const REFERENCE = /\{\{\s*(?:\.?([\w./-]+)|index \.([\w.]+) \\"([\w./-]+)\\")\s*\}\}|\{\{/g;

export function isMadeBy(set: KubeObject, { metadata }: KubeObject): boolean {
  const isOwner = ({ kind, name }: { kind: string; name: string }) => kind === set.kind && name === set.metadata.name;
  return metadata.namespace === set.metadata.namespace && (metadata.ownerReferences?.some(isOwner) ?? false);
}

/** Words that are valid wherever a parameter may stand, and that no text has by chance. */
class Placeholders {
  readonly prefix: string;
  readonly #words = new Map<string, string>();

  constructor(set: KubeObject) {
    this.prefix = `p${hash('sha256', objectKey(set)).slice(0, 7)}`;
  }

  wordFor(parameter: string): string {
    return getOrSet(this.#words, parameter, () => `${this.prefix}${this.#words.size}p`);
  }

  isIn(value: unknown, word = this.prefix): boolean {
    return stringifyJson(value ?? null).includes(word);
  }

  restored<Value>(value: Value): Value {
    const inJson = (parameter: string): string => JSON.stringify(`{{${parameter}}}`).slice(1, -1);
    const text = [...this.#words].reduce(
      (json, [name, word]) => json.replaceAll(word, inJson(name)),
      stringifyJson(value),
    );
    return parseJson(text) as Value;
  }
}

/** `made` are its Applications. If it gives no AppSet, they are imported one by one. */
export async function applicationSetDraft(set: KubeObject, made: KubeObject[], context: ImportContext): Promise<Draft> {
  const own = new Draft(set);
  const placeholders = new Placeholders(set);
  const generators = own.root
    .at('spec.generators')
    .items()
    .flatMap((one) => convertGenerator(one, own, context.objects) ?? []);
  const { error } = appSetSpecSchema.shape.generators.safeParse(generators.map(({ spec }) => spec));
  if (error) own.omit(`its generators would not be valid (${error.issues[0]?.message})`);
  const application = templateOf(own, generators, placeholders, made);
  const objects = new PeerObjects([...context.objects.all, anyCluster(set, placeholders)]);
  const [draft, ...others] = own.omitted
    ? []
    : await applicationDrafts(application, { ...context, objects, checkouts: Checkouts.none() });
  const why =
    own.omitted ??
    draft?.omitted ??
    (others.length > 0 ? 'its template has several sources' : draft && obstacleIn(draft, placeholders, objects));
  if (!draft || why) {
    const instead =
      made.length > 0 ? 'its Applications are imported one by one' : 'import its Applications from the cluster';
    own.omitted = `${why}; ${instead}`;
    return own;
  }
  if (placeholders.isIn(draft.spec.params))
    draft.require(
      "a parameter in a chart's values keeps its own type, and text is not read as a number or a boolean",
      'manual',
    );
  reportUnread(own.root, OMISSIONS.ApplicationSet);
  draft.include(own);
  draft.asSet = {
    from: set,
    restore: (note) => placeholders.restored(note),
    wrap: ({ apiVersion, metadata: { namespace, ...metadata }, spec }) => ({
      apiVersion,
      kind: APP_SETS.kind,
      metadata: { name: set.metadata.name, namespace: namespace ?? '', ...own.marks },
      spec: {
        serviceAccountName: stringAt(spec, 'serviceAccountName'),
        generators: generators.map((generator) => generator.spec),
        template: placeholders.restored({ metadata, spec }),
      },
    }),
  };
  return draft;
}

function templateOf(
  own: Draft,
  generators: ConvertedGenerator[],
  placeholders: Placeholders,
  made: KubeObject[],
): KubeObject {
  const given = own.root.at('spec');
  given.at('goTemplate').skip();
  const text = stringifyJson(given.at('template').map() ?? {}).replace(
    REFERENCE,
    (_, plain?: string, map?: string, key?: string) => {
      const parameter = plain ?? (map && `${map}.${key}`);
      if (!parameter) return own.omit('its template does more than name parameters') ?? '';
      const guess = /^(path|values)\b/.test(parameter) ? undefined : parameter;
      const [name, ...others] = new Set(
        generators.map(({ nameOf, isOpen }) => nameOf(parameter) ?? (isOpen ? guess : undefined)),
      );
      return name && others.length === 0
        ? placeholders.wordFor(name)
        : (own.omit(`an AppSet has no parameter like ${parameter}`) ?? '');
    },
  );
  const template = parseJson(text);
  const name = stringAt(template, 'metadata.name') || (own.omit('it has no spec.template.metadata.name') ?? '');
  const cascades = !given.at('syncPolicy.preserveResourcesOnDeletion').flag();
  const finalizers = (at(template, 'metadata.finalizers') ?? (cascades ? [CASCADE] : [])) as string[];
  const [sourceType, ...otherTypes] = sortedUnique(made.map((one) => stringAt(one, 'status.sourceType') ?? ''));
  return {
    apiVersion: own.original.apiVersion,
    kind: 'Application',
    metadata: { ...mapAt(template, 'metadata'), name, namespace: namespaceOf(own.original), finalizers },
    spec: at(template, 'spec'),
    status: {
      sourceType: otherTypes.length === 0 ? sourceType : undefined,
      resources: made.flatMap((one) => listAt(one, 'status.resources')),
    },
  };
}

/** Stands for each Secret that a generator of clusters finds. */
function anyCluster(set: KubeObject, placeholders: Placeholders): KubeObject {
  const [name, server] = [placeholders.wordFor('cluster.name'), placeholders.wordFor(CLUSTER_SERVER)];
  const metadata = { name, namespace: namespaceOf(set), labels: { [SECRET_TYPE]: 'cluster' } };
  return { apiVersion: 'v1', kind: 'Secret', metadata, stringData: { name, server } };
}

/** What an import decides by a value cannot be decided by a parameter. */
function obstacleIn(
  { original, spec, overrides, name, marks }: Draft,
  placeholders: Placeholders,
  objects: PeerObjects,
): string | undefined {
  const whole = [spec, overrides, name, marks];
  const project = objects.ofKind(APP_PROJECT).find(({ metadata }) => metadata.name === at(original, 'spec.project'));
  const destination = omit(mapAt(original, 'spec.destination'), ['namespace']);
  if (placeholders.isIn(destination) && spec.kubeConfig?.secretRef.name !== placeholders.wordFor('cluster.name'))
    return 'its destination is a parameter, but not one of a generator of clusters';
  if (placeholders.isIn(whole, placeholders.wordFor(CLUSTER_SERVER))) return 'an AppSet has no parameter like server';
  if (placeholders.isIn([at(original, 'spec.project'), at(original, 'spec.source.repoURL')]))
    return 'its project or its repository is a parameter';
  if (new RegExp(`${placeholders.prefix}[^"]*":`).test(stringifyJson(whole)))
    return 'an AppSet puts no parameter into a key';
  if (['syncWindows', 'destinationServiceAccounts'].some((key) => listAt(project, `spec.${key}`).length > 0))
    return "its project's sync windows or ServiceAccounts may differ between its Applications";
  return undefined;
}
