/** The commit that a source was taken from. Whoever could commit chose its text, so escape that before showing it. */
export interface Commit {
  /** The full hash. */
  readonly id: string;
  /** Like the author and the email, it is cut short if it is long, and absent from the revisions of trueup 0.1. */
  readonly subject?: string;
  readonly author?: string;
  readonly email?: string;
  /** The tag that was asked for, or that a range of versions chose. */
  readonly tag?: string;
  /** The source was a work tree with changes that the commit does not have. */
  readonly dirty?: true;
}
