export function Loading({ what }: { what: string }) {
  return (
    <div class="loading" role="status">
      <p>
        {what}… <span class="loading-late">This is slow. Check that the cluster answers.</span>
      </p>
      <i />
      <i />
      <i />
    </div>
  );
}
