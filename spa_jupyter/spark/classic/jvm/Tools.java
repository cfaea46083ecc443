/** The classes that only ignoring, scanning and locating need, compiled when first asked for. */
public class Tools {
  public Plans plans() {
    return new Plans();
  }

  public Marks marks() {
    return new Marks();
  }

  public Inputs inputs() {
    return new Inputs();
  }

  public Outputs outputs(Object job) {
    return new Outputs((Job) job);
  }
}
