// One namespace's comment on one pull request.

import { hash } from 'node:crypto';
import { conditionOf } from '../../objects/conditions.ts';
import type { AppObject } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import { commentOf, markerOf, type CommentSection } from './comment.ts';
import type { ForgeComment, PullRequest } from './dialects.ts';
import type { PlanJob, PullRequestPlanner } from './pull-request-planner.ts';
import type { SharedForge } from './shared-forge.ts';

interface ReviewRequest extends Omit<PlanJob, 'mergeBase'> {
  readonly forge: SharedForge;
  /** The namespace, after its label if it has one. */
  readonly owner: string;
  /** Those that follow the pull request's base. */
  readonly apps: readonly AppObject[];
}

interface Finding {
  /** A hash of all that the finding depends on. The App is planned again when this changes. */
  readonly basis: string;
  /** Undefined if the App is not touched. */
  readonly section: CommentSection | undefined;
}

/** A failure may be the network's or the cluster's, and nothing announces its end. */
export const REPLAN_FAILED_AFTER = 300_000;

export class PullRequestReview {
  readonly #context: ServerContext;
  readonly #planner: PullRequestPlanner;
  /** By the App's UID. */
  #findings = new Map<string | undefined, Finding>();
  /** What the forge is known to have. */
  #posted: { owner: string; text: string | undefined } | undefined;

  constructor(context: ServerContext, planner: PullRequestPlanner) {
    this.#context = context;
    this.#planner = planner;
  }

  get hasFailures(): boolean {
    return [...this.#findings.values()].some(({ section }) => section?.outcome === 'failed');
  }

  /** Plans the Apps whose plans may have changed, and writes the comment if that changes it. */
  async update(request: ReviewRequest): Promise<void> {
    await this.#plan(request);
    const sections = [...this.#findings.values()].flatMap(({ section }) => section ?? []);
    await this.#post(request, sections);
  }

  async #plan({ forge, apps, ...job }: ReviewRequest): Promise<void> {
    const bases = new Map(apps.map((app) => [app, this.#basesOf(app, job.pull)]));
    const basisOf = (app: AppObject, section: CommentSection | undefined): string =>
      bases.get(app)?.[section ? (section.outcome === 'failed' ? 'failed' : 'planned') : 'untouched'] ?? '';
    const findings = new Map<string | undefined, Finding>();
    for (const app of apps) {
      const earlier = this.#findings.get(app.metadata.uid);
      if (earlier && earlier.basis === basisOf(app, earlier.section)) findings.set(app.metadata.uid, earlier);
    }
    const stale = apps.filter(({ metadata }) => !findings.has(metadata.uid));
    if (stale.length > 0) {
      const sections = await this.#planner.plan({ ...job, mergeBase: await forge.mergeBaseOf(job.pull) }, stale);
      for (const app of stale)
        findings.set(app.metadata.uid, { basis: basisOf(app, sections.get(app)), section: sections.get(app) });
    }
    this.#findings = findings;
  }

  /** An App that is not touched stays so when the base is deployed, unless it then reads other files. */
  #basesOf(app: AppObject, pull: PullRequest): Record<'untouched' | 'planned' | 'failed', string> {
    const { metadata, status } = app;
    const { inputsOf, client } = this.#context;
    const digest = (...parts: unknown[]): string => hash('sha256', JSON.stringify(parts), 'base64');
    const untouched = digest(pull, metadata.generation, inputsOf(app) ?? status?.attemptedCommit);
    const planned = digest(untouched, deploymentOf(app));
    return { untouched, planned, failed: `${planned} ${Math.floor(client.clock.now() / REPLAN_FAILED_AFTER)}` };
  }

  async #post({ forge, owner, pull, client, signal }: ReviewRequest, sections: CommentSection[]): Promise<void> {
    const find = (comments: ForgeComment[]) => comments.find(({ body }) => body.startsWith(markerOf(owner)));
    if (this.#posted?.owner !== owner)
      this.#posted = { owner, text: find(await forge.recentComments(pull.number))?.body };
    const text = commentOf(owner, sections);
    // GitLab trims a comment, and a browser that saves one changes its line breaks.
    const isWanted = (body: string | undefined): boolean =>
      body === undefined ? sections.length === 0 : body.replaceAll('\r\n', '\n').trim() === text;
    if (isWanted(this.#posted.text)) return;

    // Once it is merged, its plan is empty and its branch may be gone. The comment keeps what was reviewed.
    const { pulls } = await forge.open(client.clock.now());
    if (!pulls.some(({ number }) => number === pull.number)) return;
    const comment = find(await forge.client.ownComments(pull.number));
    signal.throwIfAborted();
    if (!isWanted(comment?.body)) await forge.client.writeComment(pull.number, comment?.id, text);
    this.#posted = { owner, text };
  }
}

/** Changes when the cluster may have, or the App's spec has been acted on. */
export function deploymentOf(app: AppObject): string {
  const { observedGeneration, attemptedCommit } = app.status ?? {};
  return [observedGeneration, attemptedCommit, conditionOf(app, 'Ready')?.reason].join(' ');
}
