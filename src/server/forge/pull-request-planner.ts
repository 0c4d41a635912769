// Plans a pull request's branch against the live cluster, with each App's identity. Writes nothing.

import { connectApp, planRendering, type AppPlan, type ResolvedSource } from '../../app/index.ts';
import { scoped } from '../../base/async.ts';
import { groupBy } from '../../base/collections.ts';
import { describeProblem, messageOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { keyOf, type AppObject } from '../api/types.ts';
import { syncOptionsOf } from '../app/options.ts';
import type { ServerContext } from '../context.ts';
import { withFields } from '../hints.ts';
import { labelled } from '../notify/app-state.ts';
import type { RenderInputs, RenderRequest } from '../render/types.ts';
import type { SourceLocator, SourceSnapshot } from '../sources/types.ts';
import { asTenant, locateSource } from '../tenant.ts';
import type { CommentSection } from './comment.ts';
import type { PullRequest } from './dialects.ts';

export interface PlanJob {
  readonly pull: PullRequest;
  readonly mergeBase: string;
  /** The server's own, which lasts as long as the job is wanted. */
  readonly client: Client;
  readonly signal: AbortSignal;
}

interface Branches {
  readonly locator: SourceLocator;
  readonly head: SourceSnapshot;
  readonly base: SourceSnapshot;
}

interface Attempt {
  readonly plan?: AppPlan;
  readonly errors: readonly Problem[];
}

export class PullRequestPlanner {
  readonly #context: ServerContext;
  /** What an App read at a merge base, for the Apps that another replica runs. */
  readonly #learntInputs = new WeakMap<AppObject, { mergeBase: string; paths: readonly string[] }>();

  constructor(context: ServerContext) {
    this.#context = context;
  }

  /** A section for each App that the pull request touches, or that cannot be planned. */
  async plan(job: PlanJob, apps: readonly AppObject[]): Promise<Map<AppObject, CommentSection>> {
    const sections = new Map<AppObject, CommentSection>();
    const sourceOf = ({ spec: { source, serviceAccountName } }: AppObject): string =>
      JSON.stringify([source.git, source.secretRef, serviceAccountName]);
    for (const sharing of groupBy(apps, sourceOf).values()) {
      await this.#withBranches(job, sharing[0] as AppObject, async (branches) => {
        for (const app of sharing) {
          const section = await this.#planIfTouched(job, app, branches);
          if (section) sections.set(app, section);
        }
      }).catch(async (error: unknown) => {
        const failure = this.#failure(job, error);
        for (const app of sharing) sections.set(app, await this.#section(app, job.pull.head, failure, []));
      });
    }
    return sections;
  }

  /** The head is fetched as a branch, and not by its hash, so that only those who may push can have anything rendered. */
  async #withBranches(job: PlanJob, app: AppObject, task: (branches: Branches) => Promise<void>): Promise<void> {
    const { pull, mergeBase, client, signal } = job;
    const { sources } = this.#context;
    const own = await locateSource(asTenant(client, app), app, app.spec.source);
    const git = app.spec.source.git as NonNullable<AppObject['spec']['source']['git']>;
    const locator = onBranch(own, pull.branch);
    // These two are only compared, so they need no signature.
    const at = (ref: string): SourceLocator => ({
      ...own,
      signers: undefined,
      source: { ...own.source, git: { url: git.url, ref } },
    });
    await sources.withSnapshot(at(mergeBase), signal, () =>
      sources.withSnapshot(at(`refs/heads/${pull.base}`), signal, (base) =>
        sources.withSnapshot(locator, signal, (head) => task({ locator, head, base })),
      ),
    );
  }

  async #planIfTouched(job: PlanJob, app: AppObject, branches: Branches): Promise<CommentSection | undefined> {
    const { pull, mergeBase, signal } = job;
    const { head, base } = branches;
    const { renderers, envOf, inputsOf } = this.#context;
    const learnt = this.#learntInputs.get(app);
    const known = inputsOf(app) ?? (learnt?.mergeBase === mergeBase ? learnt.paths : []);
    if (known.length > 0 && !(await head.touches(mergeBase, known, signal))) return undefined;

    const inputs: RenderInputs = { paths: new Set(), objects: [] };
    const isChangedIn = (snapshot: SourceSnapshot): Promise<boolean> => {
      const paths = [...known, ...inputs.paths];
      return snapshot.touches(mergeBase, paths.length > 0 ? paths : [app.spec.source.path ?? '.'], signal);
    };
    const warnings = new Map<string, Problem>();
    const onWarning = (warning: Problem): void => void warnings.set(describeProblem(warning), warning);
    const locator = { ...branches.locator, source: { ...app.spec.source, git: branches.locator.source.git } };
    const attempt = await scoped(signal, async (stop) => {
      const client = job.client.with({ signal: stop });
      const env = { ...(await envOf(app, { client })), onWarning };
      const request = { app, locator, snapshot: head, env, home: asTenant(client, app), inputs, isUnreviewed: true };
      return renderers
        .withSource(request, (source) => planSource(app, source, () => isChangedIn(head)))
        .finally(() => this.#refuseNewSecrets(request, pull, warnings));
    }).catch(async (error: unknown) => ((await isChangedIn(head)) ? this.#failure(job, error) : undefined));
    if (!attempt) return void this.#learntInputs.set(app, { mergeBase, paths: [...inputs.paths] });

    const notes = attempt.plan && (await isChangedIn(base)) ? [behind(pull)] : [];
    return this.#section(app, head.version, attempt, [...notes, ...warnings.values()]);
  }

  /**
   * A project's `paramsFrom` may name any Secret of the namespace, and a chart can print a parameter in any encoding. So
   * nothing is shown of a branch that has read a Secret which its base does not read, not even an error or a warning.
   */
  async #refuseNewSecrets(request: RenderRequest, pull: PullRequest, warnings: Map<string, Problem>): Promise<void> {
    const { app } = request;
    const named = [
      app.spec.decryption?.secretRef,
      ...(app.spec.paramsFrom ?? []).filter(({ kind }) => kind === 'Secret'),
    ];
    const allowed = new Set(named.map((ref) => `${app.metadata.namespace}/${ref?.name}`));
    const newSecret = (): string | undefined => secretKeysIn(request.inputs).find((key) => !allowed.has(key));
    if (!newSecret()) return;
    for (const key of secretKeysIn(await this.#inputsAt(pull.base, request))) allowed.add(key);
    if (!newSecret()) return;
    warnings.clear();
    throw new TrueupError({
      code: 'PlanWithheld',
      message: `the branch takes parameters from the Secret ${newSecret()}, and its base does not, so its plan could reveal them`,
      hint: 'somebody who may read that Secret can run `trueup diff` on the branch',
    });
  }

  /** What the App reads on another branch, as far as that renders. It must be signed as the App's own commits are. */
  async #inputsAt(branch: string, request: RenderRequest): Promise<RenderInputs> {
    const { sources, renderers } = this.#context;
    const env = { ...request.env, onWarning: () => {} };
    const locator = onBranch(request.locator, branch);
    const inputs: RenderInputs = { paths: new Set(), objects: [] };
    const render = async (source: ResolvedSource) =>
      source.render((await connectApp(source.env, source.spec)).informants);
    await sources
      .withSnapshot(locator, env.signal, (snapshot) =>
        renderers.withSource({ ...request, env, snapshot, inputs }, render),
      )
      .catch(() => {});
    return inputs;
  }

  /** Only trueup's own errors are known to be fit to show. */
  #failure({ signal }: PlanJob, error: unknown): Attempt {
    signal.throwIfAborted();
    if (error instanceof TrueupError) return { errors: error.problems };
    this.#context.runtime.log.write('error', 'cannot plan a pull request', { error: messageOf(error) });
    return { errors: [{ code: 'Unexpected', message: 'the server has failed, and its log says why' }] };
  }

  async #section(
    app: AppObject,
    commit: string,
    attempt: Attempt,
    warnings: readonly Problem[],
  ): Promise<CommentSection> {
    const [plan, errors] = [attempt.plan, attempt.errors.map(withFields)];
    const heading = `App ${labelled(app.spec.forge?.label, keyOf(app.metadata))}, commit ${commit.slice(0, 8)}`;
    const text = await this.#context.options.planAsMarkdown({ heading, plan, errors, warnings });
    return {
      app: app.metadata.name,
      outcome: errors.length > 0 ? 'failed' : plan?.hasChanges ? 'changed' : 'unchanged',
      text,
    };
  }
}

/** Only a rendering tells what an App reads, so `isTouched` is asked after it. Undefined if that says no. */
async function planSource(
  app: AppObject,
  source: ResolvedSource,
  isTouched: () => Promise<boolean>,
): Promise<Attempt | undefined> {
  // As in a sync, a Job that its TTL has removed is not run again.
  const missingJobs = source.spec.fleet ? 'skip' : 'skip-ttl';
  const connected = await connectApp(source.env, { ...source.spec, missingJobs });
  const rendering = await source.render(connected.informants);
  if (!(await isTouched())) return undefined;
  const plan = await planRendering(connected, rendering, { ...syncOptionsOf(app.spec), skipUnreachable: true });
  return { plan, errors: plan.problems.length > 0 ? plan.problems : plan.skipped };
}

function onBranch(locator: SourceLocator, branch: string): SourceLocator {
  const { source } = locator;
  return { ...locator, source: { ...source, git: source.git && { ...source.git, ref: `refs/heads/${branch}` } } };
}

function secretKeysIn({ objects }: RenderInputs): string[] {
  return objects.filter(({ resource }) => resource.kind === 'Secret').map(keyOf);
}

function behind({ base }: PullRequest): Problem {
  return {
    code: 'BehindBase',
    message: `${base} has changed this App since the branch left it. This plan shows that work as undone, but a merge would keep it`,
    hint: `merge ${base} into the branch, or rebase it`,
  };
}
