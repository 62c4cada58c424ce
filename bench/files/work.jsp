<%@ page session="false" import="java.lang.management.*,javax.management.*" %><%!
  static final String PAGE = "x".repeat(7834);
%><%
  if (request.getParameter("busy") != null) {
    ObjectName pool = new ObjectName("Catalina:type=ThreadPool,name=\"http-nio-9003\"");
    // This request's own thread does not count.
    out.print((Integer) ManagementFactory.getPlatformMBeanServer().getAttribute(pool, "currentThreadsBusy") - 1);
  } else {
    int pause = Integer.parseInt(request.getParameter("ms"));
    if (pause > 0) Thread.sleep(pause);
    response.setContentLength(PAGE.length());
    out.print(PAGE);
  }
%>