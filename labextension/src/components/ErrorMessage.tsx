export function ErrorMessage({ errorType, message }: { errorType: string; message: string }) {
  return (
    <div class="spa-message">
      <strong>{errorType}</strong>
      {message && `: ${message}`}
    </div>
  );
}
